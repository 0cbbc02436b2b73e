# From the top of the checkout: docker build -f docker/Dockerfile -t draftwise .
FROM python:3.11-slim-bookworm AS build
RUN pip install --no-cache-dir "uv>=0.13,<0.14"
ENV UV_PROJECT_ENVIRONMENT=/opt/draftwise UV_LINK_MODE=copy UV_PYTHON_DOWNLOADS=never
WORKDIR /src
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --extra postgresql --no-install-project
COPY README.md LICENSE NOTICE ./
COPY migrations migrations
COPY service service
RUN uv sync --locked --extra postgresql --no-editable

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --no-create-home draftwise && install --directory --owner draftwise /data
COPY --from=build /opt/draftwise /opt/draftwise
ENV PATH=/opt/draftwise/bin:$PATH DRAFTWISE_DATABASE_URL=sqlite:////data/draftwise.db
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/healthz'); assert c.getresponse().status == 200"]
ENTRYPOINT ["draftwise"]
CMD ["serve", "--host", "0.0.0.0"]
