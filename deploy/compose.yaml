# Untested: it has never been started. Put POSTGRES_PASSWORD and providers' keys in deploy/.env.
name: chatsite

services:
  chatsite:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: chatsite serve --host 0.0.0.0 --workers 2 --no-browser
    env_file: .env
    environment:
      CHATSITE_ALLOWED_HOSTS: ${CHATSITE_ALLOWED_HOSTS:-localhost}
      DATABASE_URL: postgres://chatsite@postgres/chatsite
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
      REDIS_URL: redis://redis
    ports:
      - 127.0.0.1:8000:8000
    volumes:
      - data:/data
    depends_on:
      postgres:
        condition: service_healthy
      redis:
        condition: service_started
    init: true
    restart: unless-stopped
    stop_grace_period: 30s

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: chatsite
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    healthcheck:
      test: pg_isready --username chatsite --host 127.0.0.1
      interval: 3s
    volumes:
      - postgres:/var/lib/postgresql/data
    restart: unless-stopped

  redis:
    image: redis:8
    command: redis-server --save ""
    restart: unless-stopped

volumes:
  data:
  postgres:
