# E2B's code interpreter: Jupyter kernels behind a small HTTP server.
ARG BASE=seed
FROM $BASE
ARG PIP_INDEX_URL
ARG PACKAGES="beautifulsoup4 openpyxl plotly requests scikit-learn scipy seaborn sympy"

COPY requirements.txt /opt/interpreter/
RUN <<END
set -e
# Emulated, compiling every module would take most of an hour.
if grep -q 'QEMU TCG' /proc/cpuinfo; then lazily=--no-compile; fi
pip install --no-cache-dir --disable-pip-version-check $lazily -r /opt/interpreter/requirements.txt $PACKAGES
python3 -m bash_kernel.install
END

COPY *.py /opt/interpreter/
CMD ["python3", "/opt/interpreter/server.py"]
