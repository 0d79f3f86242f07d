# UNTESTED: this image has never been built.
#   docker build -f deploy/Dockerfile -t wheelgate .
#   docker run -p 8381:8381 -v wheelgate:/data wheelgate
FROM python:3.13-slim AS build
COPY . /source
RUN python -m venv /opt/wheelgate \
    && /opt/wheelgate/bin/pip install -c /source/constraints.txt '/source[postgres,s3,redis]'

FROM python:3.13-slim
COPY --from=build /opt/wheelgate /opt/wheelgate
RUN useradd --system --home-dir /data wheelgate && install -d -o wheelgate /data
USER wheelgate
WORKDIR /data
VOLUME /data
ENV PATH=/opt/wheelgate/bin:$PATH WHEELGATE_HOST=0.0.0.0
EXPOSE 8381
ENTRYPOINT ["wheelgate"]
CMD ["serve"]
