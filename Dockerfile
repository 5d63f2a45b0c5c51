FROM python:3.13-slim

COPY pyproject.toml README.md LICENSE /tmp/feint/
COPY src /tmp/feint/src
RUN pip install --no-cache-dir "/tmp/feint[postgres]" && rm -r /tmp/feint
RUN useradd --create-home feint && install -d -o feint /data
USER feint

ENV FEINT_CACHE=/home/feint/cache FEINT_STORE=/data/store
RUN feint warm-up

VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=90s CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health')"]
CMD ["feint", "serve", "--host", "0.0.0.0"]
