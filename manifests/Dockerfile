# The image of both hub and agent. From the repository's root:
#   docker build -f manifests/Dockerfile -t IMAGE .
FROM node:24-slim AS build
WORKDIR /src
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run build

# The bundle holds every dependency. package.json marks its files as ES modules.
FROM node:24-slim
COPY --from=build /src/package.json /src/LICENSE /opt/kubectl-fed/
COPY --from=build /src/dist/fed-agent.js /opt/kubectl-fed/dist/
COPY --from=build /src/dist/agent /opt/kubectl-fed/dist/agent
RUN ln -s /opt/kubectl-fed/dist/fed-agent.js /usr/local/bin/fed-agent
USER 1000:1000
ENTRYPOINT ["fed-agent"]
