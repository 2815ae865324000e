name: Release

on:
  push:
    tags: ["v*"]

permissions: {}

jobs:
  test:
    runs-on: ubuntu-latest
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: scripts/test --all
      - name: The tag is the version
        run: test "$(.venv/bin/gatekeeper --version)" = "gatekeeper, version ${GITHUB_REF_NAME#v}"

  release:
    needs: test
    runs-on: ubuntu-latest
    permissions:
      contents: write # the release and its files
      packages: write # the image
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Build the wheel
        run: scripts/setup && .venv/bin/uv build
      - name: Build the image and try it
        run: |
          docker build --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" --tag gatekeeper .
          docker run --rm gatekeeper --help
      - name: Publish both
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          docker tag gatekeeper "$image"
          docker push "$image"
          pinned=$(docker inspect --format '{{index .RepoDigests 0}}' "$image")
          gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes \
            --notes "To pull the image: gatekeeper init --action docker://$pinned"
