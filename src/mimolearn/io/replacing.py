"""Replacing files so that a failure, or a signal, loses nothing and leaves nothing behind."""

import errno
import glob
import os
import shutil
import signal
import sys
import threading
import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl

_ENDING_SIGNALS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]
_NAME_CHARACTERS = 50  # of a file's name in its draft folder's, which must fit in 255 bytes
_draft_folders: set[Path] = set()


def resolved(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises RuntimeError on a loop of links


def is_stream(path: Path) -> bool:
    """A device or a pipe is written in place, and never renamed over."""
    return path.exists() and not path.is_file()


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Replace all of these files, or none."""
    with replacing_all(contents) as drafts:
        for path, content in contents.items():
            drafts[path].write_bytes(content)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft of the same name, which replaces `path` if the block succeeds."""
    with replacing_all([path]) as drafts:
        yield drafts[path]


@contextmanager
def replacing_all(paths: Collection[Path]) -> Iterator[dict[Path, Path]]:
    """Yield a draft for each path. No file is replaced until every draft is whole and on disk.

    A file keeps its permissions, and a symbolic link leads to the new content.
    """
    try:
        with _tidy_if_terminated(), ExitStack() as stack:
            drafts = {
                each: stack.enter_context(_draft(each)) for each in paths if not is_stream(each)
            }
            yield {path: drafts.get(path, path) for path in paths}
            for path, draft in drafts.items():
                with open(draft, "r+b") as file:
                    os.fsync(file.fileno())  # some disks say only now that they are full
                _inherit_permissions(draft, resolved(path))
            for path, draft in drafts.items():
                draft.replace(resolved(path))
    except OSError as error:
        if paths and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            error.filename = ", ".join(map(str, paths))  # it names no file, or a draft
        raise


@contextmanager
def locked(folder: Path, *, wait: bool = True) -> Iterator[bool]:
    """Hold a folder's advisory lock, and yield whether it was got. Some file systems have none."""
    with ExitStack() as stack:
        held = False
        if sys.platform != "win32":
            with suppress(OSError):
                descriptor = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                held = True
        yield held


@contextmanager
def _draft(path: Path) -> Iterator[Path]:
    """A file in a hidden folder beside `path`. It has the real name, which archives record."""
    target = resolved(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    if not all(os.access(each, os.W_OK) for each in (target, target.parent) if each.exists()):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    prefix = f".{target.name[:_NAME_CHARACTERS]}."
    # A killed run leaves its drafts, but not its locks. An empty folder is about to be locked.
    for old in target.parent.glob(f"{glob.escape(prefix)}{'[0-9a-f]' * 8}.partial"):
        with locked(old, wait=False) as abandoned, suppress(OSError):
            if abandoned and any(old.iterdir()):
                shutil.rmtree(old)
    folder = target.with_name(f"{prefix}{uuid.uuid4().hex[:8]}.partial")
    _draft_folders.add(folder)
    try:
        folder.mkdir(0o700)  # the old file may be private
        with locked(folder):
            (folder / path.name).touch()
            yield folder / path.name
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        _draft_folders.discard(folder)


def _inherit_permissions(draft: Path, old: Path) -> None:
    if not old.exists():
        return
    with suppress(PermissionError):  # FAT and some network drives have none to set
        shutil.copystat(old, draft)  # the mode and any access list, but also the times
        os.utime(draft)
    if sys.platform != "win32":
        # Anyone may keep a group that they are in, and only root another's ownership.
        with suppress(OSError):
            os.chown(draft, -1, old.stat().st_gid)
            os.chown(draft, old.stat().st_uid, -1)


@contextmanager
def _tidy_if_terminated() -> Iterator[None]:
    """Delete the drafts before a signal ends the process, unless the program handles it itself."""

    def end(number: int, frame: object) -> None:
        for folder in list(_draft_folders):
            shutil.rmtree(folder, ignore_errors=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        os._exit(128 + number)  # a container's first process outlives the signal

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in _ENDING_SIGNALS:
                if signal.getsignal(number) is signal.SIG_DFL:
                    stack.callback(signal.signal, number, signal.signal(number, end))
        yield
