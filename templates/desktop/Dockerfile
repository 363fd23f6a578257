# E2B's desktop: Xfce, a browser, and the programs that the desktop SDKs run. The SDK starts the X
# server itself, since each sandbox chooses its own resolution.
ARG BASE=seed
FROM $BASE

COPY packages.txt /tmp/
RUN <<END
set -e
apt-get update
DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $(cat /tmp/packages.txt)
rm -rf /tmp/packages.txt /var/lib/apt/lists/* /var/cache/apt/archives/*.deb

# The SDKs look for noVNC here, and programs written for E2B launch the browser by this name.
ln -s /usr/share/novnc /opt/noVNC
ln -s chromium.desktop /usr/share/applications/google-chrome.desktop
END
COPY keyboards.xml /etc/xdg/xfce4/xfconf/xfce-perchannel-xml/
