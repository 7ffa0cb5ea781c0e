# .github/workflows/review.yml. With pull_request_target, this file too comes from the base branch.
name: Review
on: pull_request_target
permissions:
  contents: read
jobs:
  review:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      # Before the checkout, so that the request's .npmrc has no say.
      - run: npm install --global @anthropic-ai/claude-code
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0
          persist-credentials: false
      # No other step may run anything of the checkout's.
      - uses: OWNER/ack-run/scripts/action@COMMIT
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        with:
          harness: claude
          args: --print
          prompt: Review the commits since ${{ github.event.pull_request.base.sha }}, and run the tests.
          fail-on: floor
