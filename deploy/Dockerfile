# This image has never been built; docs/operations.md says what has been run.
#   docker build -f deploy/Dockerfile -t wheelgate .
#   docker run -p 8381:8381 -v wheelgate:/data wheelgate
FROM python:3.13-slim AS build
COPY . /source
RUN python -m venv /opt/wheelgate \
    && /opt/wheelgate/bin/pip install -c /source/constraints.txt '/source[postgres,s3,redis]'

FROM python:3.13-slim
COPY --from=build /opt/wheelgate /opt/wheelgate
RUN useradd --system --uid 999 --home-dir /data wheelgate && install -d -o 999 /data
# A number, so that Kubernetes can tell that it is not root.
USER 999
WORKDIR /data
VOLUME /data
ENV PATH=/opt/wheelgate/bin:$PATH WHEELGATE_HOST=0.0.0.0
EXPOSE 8381
ENTRYPOINT ["wheelgate"]
CMD ["serve"]
