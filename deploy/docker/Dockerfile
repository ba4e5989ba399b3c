# From the repository's root: docker build -f deploy/docker/Dockerfile -t toolpulse:0.1.0 .
FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY toolpulse toolpulse
RUN python -m venv /opt/toolpulse && /opt/toolpulse/bin/pip install --no-cache-dir '.[fleet]'

FROM python:3.13-slim
RUN useradd --uid 10001 --user-group --no-create-home toolpulse \
    && install -d -o toolpulse -g toolpulse -m 700 /data /fleet
COPY --from=build /opt/toolpulse /opt/toolpulse
ENV PATH=/opt/toolpulse/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    TOOLPULSE_DATA_DIR=/data
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8470 9470
# The proxy alone decides: restarting it for the monitor's sake would cut agents' traffic.
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8470); c.request('GET', '/.toolpulse/live'); assert c.getresponse().status == 200"]
ENTRYPOINT ["toolpulse"]
CMD ["run"]
