"""What a container engine keeps in its folder is saved with a template."""

from harness import succeed, unique_name

# A lower layer, and an upper one that deletes a file of it and replaces a folder.
MAKE_LAYERS = """cd /var/lib/docker
mkdir -p lower/replaced upper work merged
touch lower/deleted lower/replaced/old
head -c 9M /dev/urandom >lower/large
ln lower/large lower/twin
chown 70:71 lower/large"""
MOUNT = (
    "cd /var/lib/docker && mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work x merged"
)
CHANGE = "cd /var/lib/docker/merged && rm -r deleted replaced && mkdir replaced"
DESCRIBE = (
    "cd /var/lib/docker && find merged | sort && stat -c '%h %u %g' lower/twin && md5sum merged/l*"
)


def saved(server, api, box):
    name = unique_name()
    succeed(server, "template", "save", box.id, name)
    return api.create(template=name)


def test_an_engines_layers_work_again_and_can_be_deleted(server, api, sandbox):
    for script in (MAKE_LAYERS, MOUNT, CHANGE):
        sandbox.sh(script)
    copy = saved(server, api, sandbox)
    copy.sh(MOUNT)
    assert copy.sh(DESCRIBE) == sandbox.sh(DESCRIBE)
    assert copy.sh("ls /var/lib/docker/merged").split() == ["large", "replaced", "twin"]

    copy.sh("cd /var/lib/docker && umount merged && rm -r ./*")
    assert saved(server, api, copy).sh("ls -A /var/lib/docker") == ""
