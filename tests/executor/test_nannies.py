import pytest

from mmpipe.executor.nannies import cgroup_memory_limits

UNLIMITED = 9223372036854771712  # as version 1 says it


@pytest.mark.parametrize(
    ("groups", "files", "least"),
    [
        (  # SLURM limits the job, and runs it in a group below
            "5:cpu,cpuacct:/other\n4:memory:/slurm/job_7/step_0\n0::/\n",
            {
                "memory/memory.limit_in_bytes": UNLIMITED,
                "memory/other/memory.limit_in_bytes": 1,
                "memory/slurm/job_7/memory.limit_in_bytes": 4096,
                "memory/slurm/job_7/step_0/memory.limit_in_bytes": UNLIMITED,
            },
            4096,
        ),
        (
            "0::/a.slice/run:1.service\n",
            {"a.slice/memory.max": "max", "a.slice/run:1.service/memory.max": 8192},
            8192,
        ),
        ("0::/a/b\n", {"a/memory.high": 4096, "a/b/memory.max": 8192}, 4096),
        ("4:memory:/docker/1f\n", {"memory/memory.limit_in_bytes": 4096}, 4096),
        ("0::/a\n", {"a/memory.max": "max"}, None),
        (None, {}, None),
    ],
    ids=["slurm", "systemd", "high", "container", "unlimited", "no cgroups"],
)
def test_the_limits_of_nested_control_groups_are_found(tmp_path, groups, files, least):
    files = {f"sys/fs/cgroup/{name}": f"{limit}\n" for name, limit in files.items()}
    for name, text in (files | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert min(cgroup_memory_limits(tmp_path), default=None) == least
