"""Stands in for the programs that the probe runs. See ``tree.py``.

usage: standins.py PROGRAM DIRECTORY [ARGUMENT ...]

It runs under Python 3.6 too, and never starts a real ssh, virsh or engine.
"""

import marshal
import os
import stat
import sys

PROGRAM, DIRECTORY, *ARGUMENTS = sys.argv[1:]


def load(tree):
    with open(f'{tree}/state', 'rb') as file:
        return marshal.loads(file.read())


def fail(message, status=1):
    print(message, file=sys.stderr)
    sys.exit(status)


def enter(tree, argv, **variables):
    """Run a command on a host, where only its stand-ins are to be found."""
    for python in ('/usr/bin/python3', '/usr/libexec/platform-python'):
        argv = [each.replace(python, f'{tree}/bin/python3') for each in argv]
    os.execvpe(argv[0], argv, {'PATH': f'{tree}/bin', **variables})


def compiler(directory):
    """Return a ``compile`` that shares its results with later processes."""

    def compile_once(source, name, mode):
        path = f'{directory}/{name}.{sys.hexversion}'
        try:
            with open(path, 'rb') as file:
                earlier, code = marshal.loads(file.read())
            if earlier == source:
                return code
        except FileNotFoundError:
            pass
        code = compile(source, name, mode)
        draft = f'{path}.{os.getpid()}'
        with open(draft, 'wb') as file:
            marshal.dump((source, code), file)
        os.replace(draft, path)
        return code

    return compile_once


def python3():
    """Run standard input as if the tree were the root directory."""
    import subprocess

    state = load(DIRECTORY)
    is_root = state['root'] or 'SUDO_USER' in os.environ

    def confine(function):
        def confined(path, *args):
            private = tuple(state['private'])
            if not is_root and path.startswith(private):
                raise PermissionError(13, 'Permission denied')
            if function is real_open and path.startswith('/dev/'):
                os._exit(99)
            if function is real_stat and path in state['devices']:
                mode, gid = state['devices'][path]
                fields = stat.S_IFCHR | mode, 0, 0, 1, 0, gid, 0, 0, 0, 0
                return os.stat_result(fields)
            return function(DIRECTORY + path, *args)

        return confined

    class Popen(subprocess.Popen):
        def __init__(self, argv, env, **options):
            program = f'{DIRECTORY}/bin/{os.path.basename(argv[0])}'
            env = {**env, 'PATH': f'{DIRECTORY}/bin'}
            super().__init__([program, *argv[1:]], env=env, **options)

    real_open, real_stat = os.open, os.stat
    for name in ('open', 'stat', 'lstat', 'listdir', 'readlink'):
        setattr(os, name, confine(getattr(os, name)))
    os.listxattr = lambda path: state['attributes'].get(path, [])
    os.geteuid = lambda: 0 if is_root else 1000
    os.uname = lambda: os.uname_result(state['uname'])
    subprocess.Popen = Popen
    exec(sys.stdin.buffer.read(), {'compile': compiler(state['bytecode'])})


def ssh():
    address, command = ARGUMENTS[ARGUMENTS.index('--') + 1 :]
    tree = f'{DIRECTORY}/{address}'
    if not os.path.isdir(tree):
        fail(f'ssh: Could not resolve hostname {address}: Not known', 255)
    enter(tree, ['sh', '-c', f'{load(tree)["login"]}\n{command}'])


def kubectl():
    pods = load(DIRECTORY)['pods']
    if 'get' in ARGUMENTS:
        for pod in pods:
            print('   '.join(pod['row']))
        return
    split = ARGUMENTS.index('--')
    assert ARGUMENTS[split - 5 : split - 1] == ['exec', '-i', '-c', 'libvirt']
    pod = next(p for p in pods if p['row'][0] == ARGUMENTS[split - 1])
    enter(pod['tree'], ARGUMENTS[split + 1 :])


def engine():
    state = load(DIRECTORY)
    if ARGUMENTS[0] == 'inspect':
        print(800 if state['containers'].get(ARGUMENTS[-1]) else 0)
        return
    verb, flag, container, *argv = ARGUMENTS
    assert (verb, flag) == ('exec', '-i')
    if not state['root'] and 'SUDO_USER' not in os.environ:
        fail('permission denied while trying to connect to the daemon socket')
    if container not in state['containers']:
        fail(f'Error response from daemon: No such container: {container}')
    if not state['containers'][container]:
        fail('Error response from daemon: container 5f2a is not running')
    os.execvpe(argv[0], argv, {'PATH': f'{DIRECTORY}/container-bin'})


def virsh():
    uri = ARGUMENTS[ARGUMENTS.index('--connect') + 1]
    host = uri.split('/')[2]
    tree = f'{DIRECTORY}/{host}' if host else DIRECTORY
    if not os.path.isdir(tree):
        fail(f"error: unable to connect to server at '{host}:16509'")
    libvirt = load(tree)['libvirt']
    with open(f'{tree}/virsh.log', 'a') as log:
        print(*ARGUMENTS, file=log)
    if libvirt['error']:
        fail(f'error: failed to connect\nerror: {libvirt["error"]}')
    status = 0
    for command in ARGUMENTS[-1].split('; '):
        status = virsh_command(command, libvirt)
    sys.exit(status)


def virsh_command(command, libvirt):
    if command in libvirt['hangs']:
        with open(f'{DIRECTORY}/hung.pid', 'w') as file:
            file.write(str(os.getpid()))
        import time

        time.sleep(60)
    if command.startswith('cpu-baseline'):
        command = sys.stdin.read().split('<model>')[1].split('<')[0]
    answer = libvirt['answers'].get(command)
    if command.startswith('echo '):
        answer = command[5:]
    elif command.startswith('list') and len(ARGUMENTS[-1]) == len(command):
        answer = libvirt['answers'].get('second list', answer)
    elif command.startswith('domcapabilities') and '--readonly' in ARGUMENTS:
        answer = None
    if answer is None:
        print(f'error: failed to {command}', file=sys.stderr)
        return 1
    print(f'{answer}\n', flush=True)
    return 0


if __name__ == '__main__':
    {
        'python3': python3,
        'ssh': ssh,
        'kubectl': kubectl,
        'docker': engine,
        'podman': engine,
        'virsh': virsh,
        'openstack-hypervisor.virsh': virsh,
    }[PROGRAM]()
