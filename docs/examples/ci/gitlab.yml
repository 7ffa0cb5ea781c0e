# Keep this file in another project, and name it as the project's CI/CD configuration file: a merge
# request can change its own .gitlab-ci.yml. Set ANTHROPIC_API_KEY, and ACK_RUN_REPOSITORY to the
# address of a clone of ack-run, as CI/CD variables.
review:
  image: node:24-bookworm
  tags: [privileged] # a runner with privileged = true
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    ACK_RUN_HARNESS: claude
    ACK_RUN_ARGS: --print
    ACK_RUN_PROMPT: Review the commits since $CI_MERGE_REQUEST_DIFF_BASE_SHA, and run the tests.
    ACK_RUN_FAIL_ON: floor
    ACK_RUN_RESULTS: ack-run-results
  script:
    - (cd / && npm install --global @anthropic-ai/claude-code)
    - git clone --depth 1 "$ACK_RUN_REPOSITORY" /opt/ack-run
    - /opt/ack-run/scripts/action/run
  artifacts:
    when: always
    expose_as: ack-run report
    paths: [ack-run-results/]
