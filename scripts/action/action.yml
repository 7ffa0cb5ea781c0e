name: ack-run
description: Run a coding agent on the checkout, in a sandbox whose rules come from the base branch
inputs:
  harness:
    description: The coding agent, or any executable. An earlier step installs it
    required: true
  persona:
    description: A persona or stack of the base branch, or a built-in persona
    default: ci
  args:
    description: Arguments for the harness, one a line
    default: ""
  prompt:
    description: Text for the harness's standard input
    default: ""
  flags:
    description: More flags for ack-run, one a line, such as --allow-net=example.com
    default: ""
  fail-on:
    description: The events that fail the step, of deny, floor and habit. Empty for none
    default: floor
  base:
    description: The branch or full commit id that the rules come from
    default: ${{ github.event.pull_request.base.sha || github.event.repository.default_branch || github.sha }}
  token:
    description: Fetches the base, and never reaches the run
    default: ${{ github.token }}
  artifact:
    description: The name of the artifact with the output, the log and the report. Empty for none
    default: ack-run
outputs:
  status:
    description: The launch's exit status
    value: ${{ steps.run.outputs.status }}
  results:
    description: The folder with output.txt, log.jsonl and report.html
    value: ${{ steps.run.outputs.results }}
runs:
  using: composite
  steps:
    - id: run
      shell: bash
      # Inputs go through variables, so that no text of a pull request is ever read as shell code.
      env:
        ACK_RUN_HARNESS: ${{ inputs.harness }}
        ACK_RUN_PERSONA: ${{ inputs.persona }}
        ACK_RUN_ARGS: ${{ inputs.args }}
        ACK_RUN_PROMPT: ${{ inputs.prompt }}
        ACK_RUN_FLAGS: ${{ inputs.flags }}
        ACK_RUN_FAIL_ON: ${{ inputs.fail-on }}
        ACK_RUN_BASE: ${{ inputs.base }}
        ACK_RUN_BASE_TOKEN: ${{ inputs.token }}
      run: exec bash "$GITHUB_ACTION_PATH/run"
    - if: always() && inputs.artifact != '' && steps.run.outputs.results != ''
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.run.outputs.results }}
