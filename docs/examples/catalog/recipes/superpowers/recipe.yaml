name: superpowers
description: A way of working, a skill and a command
rules:
  - {path: rules/workflow.md}
skills:
  - skills/bisect
commands:
  - commands/ship.md
