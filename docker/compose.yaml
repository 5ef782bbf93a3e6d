# docker compose -f docker/compose.yaml run --rm gpu doctor
# ARCHFIT_IMAGE takes the tag that `archfit pick` prints. ARCHFIT_DATA is mounted at /data.
services:
  cpu: &common
    image: archfit:latest
    user: "${ARCHFIT_USER:-1000:1000}"
    volumes:
      - ${ARCHFIT_DATA:-.}:/data
    environment:
      ARCHFIT_FORCE: ${ARCHFIT_FORCE:-}
      ARCHFIT_MIN_FREE_MIB: ${ARCHFIT_MIN_FREE_MIB:-}
      ARCHFIT_REQUIRE_GPU: ${ARCHFIT_REQUIRE_GPU:-}

  gpu:
    <<: *common
    image: ${ARCHFIT_IMAGE:-archfit:latest-cuda}
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]
