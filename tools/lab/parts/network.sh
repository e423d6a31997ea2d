# shellcheck shell=bash
# Which physical network each host is on. No agent runs: Neutron only has the record of one.

PHYSICAL_NETWORKS=(rack1 rack2)

disconnect() {  # HOST
    sql -e "delete from neutron.agents where host = '$1';
        delete from neutron.segmenthostmappings where host = '$1'"
}

connect() {  # HOST PHYSICAL_NETWORK: Neutron maps the host to the segments that are made later
    require_up
    [[ $1 =~ ^compute-[a-z0-9-]+$ && -d $LAB/hosts/$1 ]] || die "there is no host '$1'"
    [[ $2 =~ ^[a-z0-9]+$ && " ${PHYSICAL_NETWORKS[*]} " == *" $2 "* ]] ||
        die "there is no physical network '$2'; choose from: ${PHYSICAL_NETWORKS[*]}"
    disconnect "$1"
    sql -e "insert into neutron.agents (id, agent_type, \`binary\`, topic, host, created_at,
            started_at, heartbeat_timestamp, configurations)
        values (uuid(), 'Lab agent', 'none', 'N/A', '$1', now(), now(), now() + interval 1 year,
            json_object('interface_mappings', json_object('$2', 'none')))"
}
