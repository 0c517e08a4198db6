import resource
import subprocess

import pytest

from support.processes import RUN, Office, wait_for

CASES = 8


@pytest.fixture
def office(project):
    project.env["CASEWORK_LEASE_SECONDS"] = "2"
    with Office(project) as office:
        office.batch(CASES, concurrency=4)
        yield office


@pytest.fixture
def small_disk(project):
    disk = project.folder / ".casework"
    disk.mkdir()
    try:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", disk], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs the right to mount a tmpfs")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk):
    with pytest.raises(OSError, match="No space left"), (disk / "filler").open("wb", buffering=0) as filler:
        while True:
            filler.write(bytes(1 << 20))


def assert_says_the_disk_is_full(result):
    assert result.code == 1 and "If its disk is full, make room." in result.err, result
    assert "Traceback" not in result.err


def assert_resumes(office):
    assert office.project("runs", "resume", "last").code in (0, 3)
    office.resolve_truthfully()
    assert office.project("runs", "show", "last")["status"] == "completed"
    assert office.sent == sorted(str(number) for number in range(1, CASES + 1))


def test_a_disk_that_fills_gives_a_clear_error_and_the_run_resumes(small_disk, office, project):
    office.hold(lambda call: call["what"] == "send")
    command = office.spawn(*RUN)
    wait_for(lambda: office.held)

    fill(small_disk)
    office.release()

    stopped = command.finished()
    assert_says_the_disk_is_full(stopped)
    assert "runs resume" in stopped.err
    fill(small_disk)
    assert_says_the_disk_is_full(project("runs", "resume", "last"))
    (small_disk / "filler").unlink()
    assert_resumes(office)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs prlimit, which is Linux's")
def test_a_limit_on_file_size_gives_a_clear_error_and_the_run_resumes(office):
    office.hold(lambda call: call["what"] == "send")
    command = office.spawn(*RUN, PYTHONDONTWRITEBYTECODE="1")  # under the limit, Python would cache half a module
    wait_for(lambda: office.held)

    resource.prlimit(command.pid, resource.RLIMIT_FSIZE, (4096, 4096))  # room for its messages, and no more
    office.release()

    assert_says_the_disk_is_full(command.finished())
    assert_resumes(office)
