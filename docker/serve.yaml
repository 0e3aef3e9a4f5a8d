# `pipeline serve`: the HTTP API, with the viewer beside it. It needs no Ray cluster, so it has a file of its own.
#
#   export CAPTIONS=/path/to/captions VIDEOS=/path/to/videos VIDEOPROSE_TOKEN=$(openssl rand -hex 32)
#   docker compose -f docker/serve.yaml up -d --build --wait
#   curl -H "Authorization: Bearer $VIDEOPROSE_TOKEN" http://127.0.0.1:8765/v1/status
#
# CAPTIONS holds the captions, the uploads and the queue. It must exist, and be writable by PROJECT_UID, which is 1000
# unless it is set. Clients may submit what is in VIDEOS by its path. SERVE_FLAGS takes more flags, such as --objects.
# The port is published on the host's loopback. ADDRESS=0.0.0.0 opens it to the network, in plain HTTP.
name: videoprose-serve

services:
  serve:
    image: videoprose:cpu
    pull_policy: never
    build:
      context: ..
      dockerfile: docker/Dockerfile
      target: cpu
      args: ["UID=${PROJECT_UID:-1000}"]
    init: true
    restart: unless-stopped
    stop_grace_period: 1m # to write the folder's files
    command: pipeline serve --host 0.0.0.0 --port 8765 --out /data/captions --allow /data/videos ${SERVE_FLAGS:-}
    ports:
      - ${ADDRESS:-127.0.0.1}:${PORT:-8765}:8765
    environment:
      VIDEOPROSE_TOKEN: ${VIDEOPROSE_TOKEN:?set it to a long random string}
      HF_ENDPOINT:
      HF_TOKEN:
      OPENAI_API_KEY:
      OPENAI_BASE_URL:
    volumes:
      - ${CAPTIONS:?set it to the folder for the captions}:/data/captions
      - ${VIDEOS:?set it to a folder of videos, which may be empty}:/data/videos:ro
      - models:/home/videoprose/.cache
    healthcheck: # any answer will do, so it needs no token
      test:
        - CMD
        - python
        - -c
        - "import http.client as web; c = web.HTTPConnection('127.0.0.1', 8765); c.request('GET', '/v1'); c.getresponse()"
      start_period: 30m # for the model's download

volumes:
  models:
