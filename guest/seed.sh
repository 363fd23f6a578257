#!/bin/sh
# Turns a fresh Debian into the seed template. It runs inside that system.
set -eu

useradd --create-home --shell /bin/bash user
echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/user
chmod 440 /etc/sudoers.d/user
# Code written for E2B expects to write to these.
mkdir /code
find /code /usr/local -type d -exec chmod 777 {} +

# The agent fills these in for each sandbox; nothing of the building machine stays.
echo sandbox >/etc/hostname
: >/etc/machine-id
echo 'nameserver 169.254.0.22' >/etc/resolv.conf
printf '127.0.0.1 localhost\n::1 localhost\n' >/etc/hosts
sed -i 's/^hosts:.*/hosts: files myhostname dns/' /etc/nsswitch.conf

# The whole machine is disposable, so pip may install into the system's Python.
printf '[global]\nbreak-system-packages = true\nroot-user-action = ignore\n' >/etc/pip.conf
ln -s python3 /usr/bin/python
mkdir -p /lib/modules

# Only the seed's own packages come without manuals and translations. Later ones are installed
# whole, and some, such as Java and PostgreSQL, fail if a folder for their manuals is missing.
rm /etc/dpkg/dpkg.cfg.d/99mmdebstrap
seq -f /usr/share/man/man%g 8 | xargs mkdir -p
# An agent cannot answer a package's questions, so each gets its default.
echo 'debconf debconf/frontend select Noninteractive' | debconf-set-selections
# As in Debian's container images, dpkg does not wait for the disk after each file.
echo force-unsafe-io >/etc/dpkg/dpkg.cfg.d/unsafe-io

# git refuses to commit without an identity. A user's or a repository's own takes precedence.
git config --system user.name 'Airlock sandbox'
git config --system user.email sandbox@airlock.invalid

# Over HTTP/2, Debian 12's libcurl may ask git for more after the end of a large push, and git hangs.
git config --system http.version HTTP/1.1
