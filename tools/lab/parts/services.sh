# shellcheck shell=bash
# The control plane: databases, the message queue, the APIs and Nova's and Cinder's daemons.

APIS=(keystone placement glance neutron cinder nova-api)

# Zed's services need eventlet, which hangs in a process that has threads.
if [ "$RELEASE" = zed ]; then
    THREADS=1
else
    THREADS=2
    export OS_NOVA_DISABLE_EVENTLET_PATCHING=true
fi

sql() { mariadb --no-defaults -h 127.0.0.1 -P 13306 -u root "$@"; }
cell2_sql() { sql -P 13307 "$@"; }
nova_manage() { "$BIN/nova-manage" --config-file "$LAB/etc/nova.conf" "$@"; }
populate() { "$VENV/bin/python" "$HERE/populate.py" "$@"; }

require_up() { pid_of mariadb >/dev/null || die "not up; run 'lab up' first"; }

api_settings() {  # NAME: prints its port, its number of workers and its WSGI module
    case $1 in
        keystone) echo 15000 1 keystone.wsgi.api ;;
        placement) echo 18778 2 placement.wsgi.api ;;
        glance) echo 19292 1 glance.wsgi.api ;;
        neutron) echo 19696 1 neutron.wsgi.api ;;
        cinder) echo 18776 1 cinder.wsgi.api ;;
        nova-api) echo 18774 2 nova.wsgi.osapi_compute ;;
        barbican) echo 19311 1 barbican.api.app ;;
        *) die "cannot start '$1'; choose from: ${APIS[*]} barbican cell2" ;;
    esac
}

zed_factory() {  # NAME: Zed has no WSGI modules, but functions that build the application
    case $1 in
        keystone) echo keystone.server.wsgi initialize_public_application ;;
        placement) echo placement.wsgi init_application ;;
        glance) echo glance.common.wsgi_app init_app ;;
        neutron) echo neutron.cmd.eventlet.server main_api_eventlet ;;
        cinder) echo cinder.wsgi.wsgi initialize_application ;;
        nova-api) echo nova.api.openstack.compute.wsgi init_application ;;
    esac
}

spawn_api() {  # NAME
    local port workers module factory shim=lab_${1%-api}
    read -r port workers module < <(api_settings "$1")
    {
        # Each service parses sys.argv as its own options, and gunicorn's would stop it.
        printf '%s\n' 'import sys' 'del sys.argv[1:]'
        [ "$1" != cinder ] || echo "sys.argv += ['--config-file', '$LAB/etc/cinder.conf']"
        if [ "$RELEASE" = zed ]; then
            read -r module factory < <(zed_factory "$1")
            printf '%s\n' "from $module import $factory" "application = $factory()"
        elif [ "$1" = barbican ]; then
            # It looks for its options in the home directory, and for its pipeline only in /etc.
            printf '%s\n' 'import os' "os.environ['HOME'] = '$LAB/etc'" "from $module import deploy" \
                "application = deploy.loadapp('config:$VENV/etc/barbican/barbican-api-paste.ini')"
        else
            echo "from $module import application"
        fi
        [ "$1" != nova-api ] || cat "$HERE/made-up-uptime.py"
    } >"$LAB/etc/$shim.py"
    # The client polls every 5 seconds, and fails if a connection closes just then.
    spawn "$1" env PYTHONPATH="$LAB/etc" \
        OS_{KEYSTONE,PLACEMENT,GLANCE,NEUTRON,NOVA}_CONFIG_DIR="$LAB/etc" \
        OS_NEUTRON_CONFIG_FILES=neutron.conf \
        "$BIN/gunicorn" --bind "127.0.0.1:$port" --workers "$workers" --threads "$THREADS" \
        --timeout 300 --keep-alive 7 --limit-request-line 8190 \
        --access-logfile "$LAB/log/$1.access" "$shim:application"
}

start_apis() {  # NAME...: those that are not running load side by side; returns when all answer
    local name port
    for name; do pid_of "$name" >/dev/null || spawn_api "$name"; done
    for name; do
        read -r port _ < <(api_settings "$name")
        await "$name" curl -sf --noproxy '*' "http://127.0.0.1:$port/"
    done
}

spawn_nova() {  # NAME PROGRAM [OPTION...]
    spawn "$1" "$BIN/$2" --config-file "$LAB/etc/nova.conf" "${@:3}"
}

start_nova() {
    spawn_nova nova-conductor nova-conductor
    spawn_nova nova-scheduler nova-scheduler
    start_apis "${APIS[@]}"
    await_log nova-conductor 'Starting conductor node'
    await_log nova-scheduler 'Starting scheduler node'
}

configure_scheduler() {  # [FILE]
    local name file=${1:-/dev/null}
    require_up
    "$VENV/bin/python" - "$file" <<'END'
import sys
from oslo_config import cfg
try:
    cfg.ConfigParser(sys.argv[1], {}).parse()
except (OSError, UnicodeError, cfg.ParseError) as error:
    sys.exit(f'lab: {error}')
END
    cp "$file" "$LAB/etc/scheduler.conf"
    write_nova_conf
    # The API and the conductor read the list of filters and the quota options too.
    for name in nova-api nova-conductor nova-scheduler; do end "$name"; done
    start_nova
}

start_mariadb() {  # NAME PORT
    local options=(--no-defaults --user=root --datadir="$LAB/state/$1")
    [ -d "$LAB/state/$1" ] ||
        mariadb-install-db "${options[@]}" --auth-root-authentication-method=normal \
            >>"$LAB/log/$1.log" 2>&1
    spawn "$1" mariadbd "${options[@]}" --bind-address=127.0.0.1 --port="$2" \
        --socket="$LAB/state/$1.sock" --innodb-flush-log-at-trx-commit=0 \
        --max-connections=500 --event-scheduler=ON --innodb-buffer-pool-size=1G
    await "$1" sql -P "$2" -e 'select 1'
}

stop_mariadb() {  # NAME PORT: cleanly, as it writes its log only once a second
    pid_of "$1" >/dev/null || return 0
    sql -P "$2" -e shutdown
    await "$1 to stop" test ! -S "$LAB/state/$1.sock"
    end "$1"
}

start() {  # NAME
    require_up
    if [ "$1" = cell2 ]; then
        pid_of cell2 >/dev/null || start_mariadb cell2 13307
    else
        api_settings "$1" >/dev/null
        start_apis "$1"
    fi
}

stop() {  # NAME
    if [ "$1" = cell2 ]; then stop_mariadb cell2 13307; else end "$1"; fi
}

spawn_rabbitmq() {
    printf '%s\n' 'listeners.tcp.1 = 127.0.0.1:15673' \
        'distribution.listener.interface = 127.0.0.1' >"$LAB/etc/rabbitmq.conf"
    echo '[].' >"$LAB/etc/rabbitmq.plugins"
    spawn epmd epmd -address 127.0.0.1 -port 14369
    # No default port is used: Debian starts a RabbitMQ of its own when it installs the package.
    spawn rabbitmq env HOME="$LAB/state" ERL_EPMD_PORT=14369 RABBITMQ_NODENAME=lab@localhost \
        RABBITMQ_DIST_PORT=25673 RABBITMQ_CONFIG_FILE="$LAB/etc/rabbitmq.conf" \
        RABBITMQ_ENABLED_PLUGINS_FILE="$LAB/etc/rabbitmq.plugins" \
        RABBITMQ_MNESIA_BASE="$LAB/state/rabbitmq" RABBITMQ_LOGS=- \
        RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS='+sbwt none' /usr/lib/rabbitmq/bin/rabbitmq-server
}

add_cell2_queues() {
    local rabbitmqctl=(env HOME="$LAB/state" ERL_EPMD_PORT=14369
        /usr/lib/rabbitmq/bin/rabbitmqctl -q -n lab@localhost)
    "${rabbitmqctl[@]}" add_vhost cell2
    "${rabbitmqctl[@]}" set_permissions -p cell2 guest '.*' '.*' '.*'
}

create_databases() {
    local db keystone=("$BIN/keystone-manage" --config-file "$LAB/etc/keystone.conf")
    for db in keystone placement glance neutron cinder nova_api nova_cell0 nova_cell1; do
        sql -e "create database $db character set utf8"
    done
    cell2_sql -e 'create database nova_cell2 character set utf8'
    {
        "${keystone[@]}" db_sync
        "${keystone[@]}" fernet_setup --keystone-user root --keystone-group root
        "${keystone[@]}" bootstrap --bootstrap-password secret --bootstrap-region-id RegionOne \
            --bootstrap-public-url "$KEYSTONE" --bootstrap-internal-url "$KEYSTONE"
        "$BIN/neutron-db-manage" --config-file "$LAB/etc/neutron.conf" upgrade heads
        "$BIN/cinder-manage" --config-file "$LAB/etc/cinder.conf" db sync
    } &
    "$BIN/placement-manage" --config-file "$LAB/etc/placement.conf" db sync
    "$BIN/glance-manage" --config-file "$LAB/etc/glance-api.conf" db sync
    nova_manage api_db sync
    nova_manage cell_v2 map_cell0 --database_connection "$DB/nova_cell0"
    nova_manage cell_v2 create_cell --name cell1
    nova_manage cell_v2 create_cell --name cell2 --database_connection "$CELL2_DB" \
        --transport-url "$CELL2_AMQP"
    nova_manage db sync
    nova_manage --config-file "$LAB/etc/cell2.conf" db sync --local_cell
    wait $!
}

use_volume_helpers() {  # in a mount namespace: an NFS mount becomes a bind mount
    mkdir -p /sbin/fs.d
    mount --bind "$LAB/etc/volume-helpers" /sbin/fs.d
}

inside_cinder_volume() {
    mount -t tmpfs tmpfs /run
    use_volume_helpers
    PATH=/sbin/fs.d:$BIN:$PATH exec cinder-volume --config-file "$LAB/etc/cinder.conf"
}

control_plane() {
    local fresh=
    [ -d "$LAB/state/mariadb" ] || fresh=yes
    spawn memcached memcached -u root -l 127.0.0.1 -p 11311
    spawn_rabbitmq
    start_mariadb mariadb 13306
    start_mariadb cell2 13307
    [ -z "$fresh" ] || create_databases >"$LAB/log/schema.log" 2>&1
    start_apis keystone
    await RabbitMQ bash -c ': </dev/tcp/127.0.0.1/15673'
    if [ -n "$fresh" ]; then
        populate identity
        add_cell2_queues
    fi
    spawn cinder-scheduler "$BIN/cinder-scheduler" --config-file "$LAB/etc/cinder.conf"
    spawn cinder-volume unshare --mount "$0" inside-cinder-volume
    start_nova
}
