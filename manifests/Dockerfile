# The image of both hub and agent. From the repository's root:
#   docker build -f manifests/Dockerfile -t IMAGE .
# buildah takes the same arguments. Docker needs BuildKit, its default builder since version 23.
# The bundle is the same on every processor, so only this stage runs anything, and it needs no emulator.
FROM --platform=$BUILDPLATFORM node:24-slim AS build
WORKDIR /src
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run build
# The bundle holds every dependency. package.json marks its files as ES modules. COPY keeps the modes of the
# checkout, which may let only its owner read.
RUN mkdir -p image/bin image/dist \
  && cp package.json LICENSE image/ \
  && cp -R dist/fed-agent.js dist/agent image/dist/ \
  && ln -s ../dist/fed-agent.js image/bin/fed-agent \
  && chmod -R a+rX image

FROM node:24-slim
COPY --from=build /src/image /opt/kubectl-fed
ENV PATH=/opt/kubectl-fed/bin:$PATH
USER 1000:1000
ENTRYPOINT ["fed-agent"]
