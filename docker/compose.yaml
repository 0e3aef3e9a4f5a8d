# A Ray head and its workers on one host. No port is published: whoever reaches Ray can run code on it.
#
#   export PROJECT=/path/to/project RAY_AUTH_TOKEN=$(openssl rand -hex 32)
#   docker compose -f docker/compose.yaml up -d --build       # add --profile gpu before `up` for a GPU worker
#   docker compose -f docker/compose.yaml exec head pipeline run --ray-address auto
#
# With `--profile vllm`, vLLM serves MODEL on the GPU, and the pipeline reaches it with the key that you make up:
#
#   export VLLM_API_KEY=$(openssl rand -hex 32) MODEL=Qwen/Qwen3.5-9B
#   docker compose -f docker/compose.yaml --profile vllm up -d --build --wait
#   docker compose -f docker/compose.yaml exec head pipeline caption raw_videos --ray-address auto \
#       --model $MODEL --endpoint http://vllm:8000/v1 --set served.key_variable=VLLM_API_KEY
#
# The keys and bucket settings below are passed through from your shell where it has them.
# Training runs where the command does, so for a GPU write `exec gpu-worker` in place of `exec head`.
# The project folder must be writable by PROJECT_UID, which is 1000 unless it is set.
name: videoprose

x-node: &node
  image: videoprose:cpu
  pull_policy: never
  init: true
  shm_size: 3gb # room for the object store, which would otherwise go to disk
  environment:
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it to a long random string}
    RAY_USAGE_STATS_ENABLED: "0"
    RAY_USAGE_STATS_REPORT_URL: "off"
    AWS_ACCESS_KEY_ID:
    AWS_SECRET_ACCESS_KEY:
    AWS_SESSION_TOKEN:
    AWS_DEFAULT_REGION:
    AWS_ENDPOINT_URL:
    HF_ENDPOINT:
    HF_TOKEN:
    OPENAI_API_KEY:
    OPENAI_BASE_URL:
    VLLM_API_KEY:
  volumes:
    - ${PROJECT:?set it to the folder that holds raw_videos}:/data
    - models:/home/videoprose/.cache

x-worker: &worker
  <<: *node
  restart: on-failure
  depends_on:
    head:
      condition: service_healthy

services:
  head:
    <<: *node
    build:
      context: ..
      dockerfile: docker/Dockerfile
      target: cpu
      args: ["UID=${PROJECT_UID:-1000}"]
    command: ray start --block --object-store-memory=2000000000 --head --port=6379 --num-cpus=0 --include-dashboard=false
    healthcheck:
      test: ["CMD", "ray", "health-check", "--address=127.0.0.1:6379"]
      interval: 10s
      retries: 12

  worker:
    <<: *worker
    command: ray start --block --object-store-memory=2000000000 --address=head:6379 --num-cpus=${WORKER_CPUS:-2}
    deploy:
      replicas: ${WORKERS:-2}

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    image: videoprose:cuda
    build:
      context: ..
      dockerfile: docker/Dockerfile
      target: cuda
      args: ["UID=${PROJECT_UID:-1000}"]
    command: ray start --block --object-store-memory=2000000000 --address=head:6379 --num-cpus=${WORKER_CPUS:-2}
    deploy: &with-gpus
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

  vllm:
    profiles: [vllm]
    image: vllm/vllm-openai:${VLLM_VERSION:-latest}
    init: true
    shm_size: 8gb
    command:
      - ${MODEL:-Qwen/Qwen3.5-9B}
      - --max-model-len=16384
      # Each sequence of a hybrid model holds a block of recurrent state. With too few for the default, vLLM won't start.
      - --max-num-seqs=${VLLM_MAX_NUM_SEQS:-16}
      - '--limit-mm-per-prompt={"image": 16}'
      - '--default-chat-template-kwargs={"enable_thinking": false}'
    environment:
      VLLM_NO_USAGE_STATS: "1"
      HF_ENDPOINT:
      HF_TOKEN:
      VLLM_API_KEY:
    volumes:
      - served-models:/root/.cache
    healthcheck:
      test: ["CMD", "python3", "-c", "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/health')"]
      start_period: 30m # for the download
    deploy: *with-gpus

volumes:
  models:
  served-models:
