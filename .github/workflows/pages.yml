# Publishes the site. docs/site.md has the one setting that it needs.
name: Site

on:
  push:
    branches: [main]
  workflow_dispatch:

concurrency: pages

jobs:
  publish:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: write # for the branch `colab`
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
          cache: pip
          cache-dependency-path: constraints.txt
      - run: python run.py site build/site --repository "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - uses: actions/upload-pages-artifact@v4
        with:
          path: build/site
      - name: Put the notebooks for Colab on a branch, from where it can open them
        working-directory: build/site
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          git init --quiet --initial-branch colab
          git add colab zh/colab
          git -c user.name=github-actions -c user.email=github-actions@github.com \
            commit --quiet --message "The notebooks for Colab, from $GITHUB_SHA"
          gh auth setup-git
          git push --force "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" colab
      - id: deploy
        uses: actions/deploy-pages@v4
