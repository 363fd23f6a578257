import pytest
from e2b import BuildException, Template, wait_for_file
from helpers import sh, unique


def build(template, name, **options):
    log = []
    info = Template.build(
        template, name, cpu_count=1, memory_mb=512, on_build_logs=log.append, **options
    )
    return info, "\n".join(entry.message for entry in log)


def test_steps_a_start_command_the_cache_and_tags(create, tmp_path):
    (tmp_path / "src/deep").mkdir(parents=True)
    for name in ("src/a.py", "src/deep/b.py", "src/other.txt", "single"):
        (tmp_path / name).write_text(unique())
    template = (
        Template(file_context_path=tmp_path)
        .from_base_image()
        .copy("src/**/*.py", "app")
        .copy("single", "/opt/renamed", user="root", mode=0o600)
        .set_envs({"PATH": "$HOME/tools:$PATH", "QUOTED": 'a "b" \\ $(c)'})
        .run_cmd('echo "$(whoami) $PWD ${PATH%%:*} $QUOTED" | tee seen')
        .set_user("builder")
        .set_workdir("/srv/work")
        .set_start_cmd("echo $$ >/tmp/pid; exec sleep 99999", wait_for_file("/tmp/pid"))
    )
    name = unique()
    info, log = build(template, f"{name}:one")
    assert 'user /home/user /home/user/tools a "b" \\ $(c)' in log
    sandbox = create(f"{name}:one")
    assert (
        sh(sandbox, "echo $(whoami) $PWD $(cat /proc/$(</tmp/pid)/comm)")
        == "builder /srv/work sleep"
    )
    assert sh(sandbox, "cd ~user; find app -type f -user user | sort") == "app/a.py\napp/deep/b.py"
    assert sh(sandbox, "stat -c '%U %a' /opt/renamed") == "root 600"

    _, log = build(template, name)
    assert "$(c)" not in log
    assert "cached" in log

    assert Template.exists(name)
    assert Template.assign_tags(f"{name}:one", ["a", "b"]).build_id == info.build_id
    Template.remove_tags(name, "a")
    assert {tag.tag for tag in Template.get_tags(info.template_id)} == {"one", "b", "default"}
    assert sh(create(f"{name}:{info.build_id}"), "whoami") == "builder"


def test_a_failure_names_its_step():
    name = unique()
    failing = Template().from_template("base").run_cmd("true").run_cmd("exit 7")
    with pytest.raises(BuildException, match=r"step 2: failed to run command 'exit 7'.* 7"):
        build(failing, name)
    assert not Template.exists(name)
