# cp .env.example .env, fill in the passwords, then: docker compose up -d --build
name: warpmill

x-environment: &environment
  WARPMILL_DATABASE_URL: postgresql://warpmill:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/warpmill
  WARPMILL_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0

x-service: &service
  build: .
  restart: unless-stopped
  init: true
  environment: *environment
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}

x-worker: &worker
  <<: *service
  # Long enough to finish a chunk.
  stop_grace_period: 3m
  healthcheck:
    test: [CMD, sh, -c, "find /tmp/warpmill-worker-alive -mmin -2 | grep -q ."]
    interval: 30s
    start_period: 60s

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    # A worker holds one connection, and one more for each of its processes.
    command: [postgres, -c, max_connections=500]
    shm_size: 256mb
    environment:
      POSTGRES_USER: warpmill
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    ports: ["127.0.0.1:5432:5432"]
    healthcheck:
      # Over TCP, which is closed while the image is still setting the database up.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, warpmill]
      interval: 5s
      retries: 12

  redis:
    image: redis:8
    restart: unless-stopped
    command:
      - redis-server
      - --appendonly
      - "yes"
      - --maxmemory-policy
      - noeviction
      - --requirepass
      - ${REDIS_PASSWORD:?set it in .env}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    volumes: ["redis:/data"]
    ports: ["127.0.0.1:6379:6379"]
    healthcheck:
      test: [CMD, sh, -c, "redis-cli -h 127.0.0.1 -p 6379 ping | grep -q PONG"]
      interval: 5s
      retries: 12

  cpu-worker:
    <<: *worker
    command: [worker, --queue, cpu]

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    build: {context: ., dockerfile: Dockerfile.gpu}
    command: [worker, --queue, gpu]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

  # CUDA rows on a machine without a GPU.
  host-worker:
    <<: *worker
    profiles: [no-gpu]
    command: [worker, --queue, gpu, --no-device]

  flower:
    <<: *service
    command: [flower, --address, 0.0.0.0, --port, "5555"]
    environment:
      <<: *environment
      WARPMILL_FLOWER_AUTH: admin:${FLOWER_PASSWORD:?set it in .env}
    ports: ["127.0.0.1:5555:5555"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5555/healthcheck', timeout=5)"]
      interval: 30s
      start_period: 30s

  metrics:
    <<: *service
    command: [metrics, --address, 0.0.0.0, --port, "9464"]
    ports: ["127.0.0.1:9464:9464"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/metrics', timeout=20)"]
      interval: 30s
      start_period: 30s

  # Rewards for trainers. It does not start without a token.
  scorer:
    <<: *service
    profiles: [serve]
    command: [serve, --dataset, /dataset, --host, 0.0.0.0, --port, "8642", --no-device]
    environment:
      <<: *environment
      WARPMILL_SERVE_TOKEN: ${SERVE_TOKEN:-}
    volumes:
      - {type: bind, source: "${DATASET_DIR:-./data}", target: /dataset, read_only: true, bind: {create_host_path: false}}
    ports: ["${SERVE_ADDRESS:-127.0.0.1}:8642:8642"]
    # Long enough to finish the open requests.
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8642/health', timeout=5)"]
      interval: 30s
      start_period: 60s

volumes:
  postgres:
  redis:
