"""Fuzz a target, or replay one input that made it crash.

usage: python -m tools.fuzz {file,facts,probe} DIRECTORY [LIBFUZZER_OPTION ...]
       python -m tools.fuzz {file,facts,probe} CRASH_FILE

The directory keeps the corpus, and one input for each place that crashed.
Fuzzing needs atheris, and goes on after a crash.
"""

import argparse
import importlib
import logging
import pathlib
import pkgutil
import resource
import signal
import sys
import traceback
from collections.abc import Callable

import osc_virtcheck

# An input that takes more than either of these counts as a crash.
_MAX_CPU_S = 10
_MAX_MEMORY_BYTES = 3 << 30


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__.split('usage: ')[1])
    parser.add_argument('target', choices=('file', 'facts', 'probe'))
    parser.add_argument('path', type=pathlib.Path)
    parser.add_argument('options', nargs=argparse.REMAINDER)
    args = parser.parse_args()
    logging.disable()
    if args.path.is_file():
        from tools.fuzz.targets import TARGETS

        TARGETS[args.target].run(args.path.read_bytes())
    else:
        _fuzz(args.target, args.path, args.options)


def _fuzz(name: str, directory: pathlib.Path, options: list[str]) -> None:
    import atheris

    with atheris.instrument_imports(include=['osc_virtcheck']):
        for module in pkgutil.walk_packages(
            osc_virtcheck.__path__, 'osc_virtcheck.'
        ):
            importlib.import_module(module.name)
    from tools.fuzz.targets import TARGETS

    target = TARGETS[name]
    corpus = directory / name
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.seeds()):
        (corpus / f'seed-{number}').write_bytes(seed)
    resource.setrlimit(resource.RLIMIT_AS, (_MAX_MEMORY_BYTES,) * 2)
    atheris.Setup(
        [sys.argv[0], f'-artifact_prefix={corpus}-', *options, str(corpus)],
        _recording(target.run, f'{corpus}-crash'),
        **({'custom_mutator': target.mutator} if target.mutator else {}),
    )
    atheris.Fuzz()


def _recording(
    run: Callable[[bytes], None], prefix: str
) -> Callable[[bytes], None]:
    seen = set()

    def give_up(*_: object) -> None:
        raise TimeoutError(f'still running after {_MAX_CPU_S} s')

    def attempt(data: bytes) -> None:
        signal.setitimer(signal.ITIMER_VIRTUAL, _MAX_CPU_S)
        try:
            run(data)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [f for f in frames if 'osc_virtcheck' in f.filename]
            last = (ours or frames)[-1]
            module = pathlib.Path(last.filename).stem
            path = f'{prefix}-{module}-{last.lineno}-{type(error).__name__}'
            if path not in seen:
                seen.add(path)
                pathlib.Path(path).write_bytes(data)
                print(f'CRASH {path}: {error!s:.200}', flush=True)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)

    signal.signal(signal.SIGVTALRM, give_up)
    return attempt


if __name__ == '__main__':
    main()
