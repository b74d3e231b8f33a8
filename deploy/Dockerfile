# Untested: it has never been built. From the repository's root:
#   docker build -f deploy/Dockerfile -t chatsite .
FROM python:3.13-slim

COPY requirements.txt /src/
RUN pip install --no-cache-dir --requirement /src/requirements.txt
COPY . /src
RUN pip install --no-cache-dir --no-deps /src \
    && useradd --create-home --home-dir /data chatsite

USER chatsite
WORKDIR /data
ENV CHATSITE_DATA_DIR=/data
VOLUME /data
EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "from urllib.request import urlopen; urlopen('http://127.0.0.1:8000/healthz')"]
CMD ["chatsite", "serve", "--host", "0.0.0.0", "--no-browser"]
