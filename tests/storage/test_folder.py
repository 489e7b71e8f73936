import errno
import fcntl

import pytest

from mmpipe.errors import LockedError, RunError
from mmpipe.storage.folder import Folder
from mmpipe.storage.stores import LocalStore


def folder_at(path):
    return Folder(LocalStore(), str(path), "_state")


def refuse_flock(*_):
    raise OSError(errno.ENOSYS, "as Lustre may")


@pytest.mark.parametrize("has_flock", [True, False])
def test_one_holder_at_a_time_even_in_one_process(tmp_path, monkeypatch, has_flock):
    if not has_flock:
        monkeypatch.setattr(fcntl, "flock", refuse_flock)
    for _ in range(2):
        with (holder := folder_at(tmp_path)).locked():
            with pytest.raises(LockedError, match="process"), folder_at(tmp_path).locked():
                pass
            holder.check_locked()


def test_a_file_is_replaced_whole_or_not_at_all(tmp_path):
    def write(folder, meanwhile):
        with folder.publishing("file") as sink:
            sink.write(b"new" * 100_000)
            assert (tmp_path / "file").read_bytes() == b"old"
            meanwhile()

    with (folder := folder_at(tmp_path)).locked():
        folder.publish("file", b"old")
        with pytest.raises(ZeroDivisionError):
            write(folder, lambda: 1 / 0)
        assert not list(tmp_path.rglob("*.tmp"))
        with pytest.raises(RunError, match="taken over"):
            write(folder, lambda: folder.store.remove_folder(folder.staging))
    assert (tmp_path / "file").read_bytes() == b"old"
