# A GitHub Actions job that gates a pull request's sampler against its base, and posts the summary.
# A gate runs the pull request's code, so that job gets no token that can write.
name: sampler gate

on:
  pull_request:
    paths: [sampler.py]

permissions: {}

jobs:
  gate:
    runs-on: ubuntu-latest
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v4
        with: { path: head, persist-credentials: false }
      - uses: actions/checkout@v4
        with: { path: base, ref: "${{ github.base_ref }}", persist-credentials: false }
      - name: Install
        env:
          SAMPLEGATE_GIT: ${{ vars.SAMPLEGATE_GIT }} # the URL of samplegate's repository
        run: |
          cargo install --locked --git "$SAMPLEGATE_GIT" samplegate
          python3 -m venv venv && venv/bin/pip install numpy
      - name: Gate
        run: samplegate gate --baseline base/sampler.py --candidate head/sampler.py --python venv/bin/python --out bundle
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with: { name: bundle, path: bundle }

  comment:
    needs: gate
    if: ${{ !cancelled() && !github.event.pull_request.head.repo.fork }}
    runs-on: ubuntu-latest
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v4
        with: { name: bundle }
      - run: gh pr comment "$NUMBER" --repo "$GITHUB_REPOSITORY" --body-file summary.md
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
