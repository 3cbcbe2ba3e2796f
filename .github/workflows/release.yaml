# Publishes a release when a tag such as v0.2.0 is pushed. docs/contributing.md has the steps around it.
name: release

on:
  push:
    tags: ['v[0-9]*']

permissions: {}

concurrency: release-${{ github.ref }}

defaults:
  run:
    shell: bash

jobs:
  # This job runs the dependencies' code, so its token cannot write.
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
    outputs:
      image: ${{ steps.release.outputs.image }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: actions/setup-node@48b55a011bda9f5d6aeb4c2d9c7362e8dae4041e # v6.4.0
        with:
          node-version: 24
          package-manager-cache: false
      - run: npm ci --ignore-scripts
      - run: docker buildx create --use
      - name: Check the tag, and build
        id: release
        env:
          REGISTRY: ${{ vars.REGISTRY }}
        run: |
          if [ -z "$REGISTRY" ]; then
            echo "error: set the repository variable REGISTRY to the host of GitHub's container registry" >&2
            exit 1
          fi
          image=$(tr '[:upper:]' '[:lower:]' <<<"$REGISTRY/$GITHUB_REPOSITORY")
          npm run --silent release -- --tag "$GITHUB_REF_NAME" --image "$image" \
            --base-url "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
          echo "image=$image" >>"$GITHUB_OUTPUT"
      - name: Run the plugin with an empty PATH
        run: |
          tar -xzf release/*-linux-amd64.tar.gz -C "$RUNNER_TEMP"
          env PATH= "$RUNNER_TEMP/kubectl-fed/bin/kubectl-fed" init --dry-run --offline >/dev/null
      - uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        with:
          name: release
          path: release
          compression-level: 0
          retention-days: 7

  # This job can write, so it checks nothing out and runs none of the files that it publishes.
  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/download-artifact@37930b1c2abaa49bbe596cd826c3c89aef350131 # v7.0.0
        with:
          name: release
          path: release
      - name: Publish the image, the charts, and then the archives that name the image
        working-directory: release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          IMAGE: ${{ needs.build.outputs.image }}
          VISIBILITY: ${{ github.event.repository.visibility }}
        run: |
          tag=$GITHUB_REF_NAME version=${GITHUB_REF_NAME#v} registry=${IMAGE%%/*}
          shasum -a 256 -c SHA256SUMS
          released=$(gh api --paginate "repos/$GH_REPO/releases" --jq '.[].tag_name')
          if grep -qxF "$tag" <<<"$released"; then
            echo "error: $tag has a release, whose image must not change; use a new version, or delete it if it is a draft" >&2
            exit 1
          fi

          skopeo login --username "$GITHUB_ACTOR" --password-stdin "$registry" <<<"$GH_TOKEN"
          skopeo copy --all "oci-archive:kubectl-fed-$version-image.tar" "docker://$IMAGE:$version"
          helm registry login --username "$GITHUB_ACTOR" --password-stdin "$registry" <<<"$GH_TOKEN"
          references=("$IMAGE:$version")
          for chart in kubectl-fed-hub kubectl-fed-member; do
            helm push "$chart-$version.tgz" "oci://$IMAGE/charts"
            references+=("$IMAGE/charts/$chart:$version")
          done

          # A new package may start out private, and then the default image would fail for every user.
          for reference in "${references[@]}"; do
            if [ "$VISIBILITY" = public ] && ! skopeo inspect --no-creds --raw "docker://$reference" >/dev/null; then
              echo "error: $reference cannot be pulled without a login; make the image and both charts public, and run this job again" >&2
              exit 1
            fi
          done

          prerelease=false
          if [[ $version == *-* ]]; then prerelease=true; fi
          gh release create "$tag" ./* --verify-tag --title "$tag" --prerelease="$prerelease" \
            --notes "The image is $IMAGE:$version, and the charts are in oci://$IMAGE/charts. Before you upgrade, read $GITHUB_SERVER_URL/$GH_REPO/blob/$tag/CHANGELOG.md"
