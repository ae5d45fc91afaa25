import errno
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from mimolearn.io.replacing import replacing, write_files

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes, links and signals")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_a_failed_write_keeps_the_old_file(tmp_path, error):
    (tmp_path / "a").write_text("old")
    with pytest.raises(error), replacing(tmp_path / "a") as draft:
        draft.write_text("half")
        raise error
    assert contents(tmp_path) == {"a": b"old"}


def test_a_full_disk_replaces_none_of_a_set(tmp_path, file_size_limit):
    write_files({tmp_path / "a": b"old"})
    with file_size_limit(100), pytest.raises(OSError) as caught:
        write_files({tmp_path / "a": b"new", tmp_path / "b": bytes(200)})
    assert caught.value.errno == errno.EFBIG and str(tmp_path / "b") in caught.value.filename
    assert contents(tmp_path) == {"a": b"old"}


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_signal_loses_nothing_and_leaves_nothing_after_a_rerun(tmp_path, name):
    (tmp_path / "a").write_text("old")
    program = f"""
import pathlib, signal
from mimolearn.io.replacing import replacing
with replacing(pathlib.Path("a")) as draft:
    draft.write_text("half")
    signal.raise_signal(signal.{name})
"""
    ended = subprocess.run([sys.executable, "-c", program], cwd=tmp_path)
    assert ended.returncode == -getattr(signal, name)
    assert (tmp_path / "a").read_text() == "old"
    assert len(os.listdir(tmp_path)) == (1 if name == "SIGTERM" else 2)
    write_files({tmp_path / "a": b"new"})
    assert contents(tmp_path) == {"a": b"new"}


def test_a_write_in_progress_is_not_tidied_away(tmp_path):
    handler = signal.getsignal(signal.SIGTERM)
    with replacing(tmp_path / "a") as draft, ThreadPoolExecutor() as pool:
        draft.write_text("slow")
        pool.submit(write_files, {tmp_path / "a": b"fast"}).result()
    assert contents(tmp_path) == {"a": b"slow"}
    assert signal.getsignal(signal.SIGTERM) is handler


@posix
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_permissions_and_links_are_kept(tmp_path, mode):
    target, link = tmp_path / ("long" * 63), tmp_path / "link"
    link.symlink_to(target)
    write_files({link: b"old"})
    (tmp_path / "plain").touch()
    assert target.stat().st_mode == (tmp_path / "plain").stat().st_mode
    target.chmod(mode)
    os.utime(target, (0, 0))
    write_files({link: b"new"})
    assert link.is_symlink() and target.read_bytes() == b"new"
    assert target.stat().st_mode & 0o777 == mode and target.stat().st_mtime > 0


@posix
def test_a_pipe_is_written_in_place(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_files({pipe: b"new"})
        assert reader.read() == b"new" and pipe.is_fifo()
