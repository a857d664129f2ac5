id: knowledge-vault
name: knowledge-vault
hooks:
  execute: scripts/ask.mjs
env:
  - variable: DARWIN_TOKEN
    purpose: the token of the person who asks
capabilities:
  multi_turn: true
  calls: true
  usage: true
hook_env: null
concurrency: null
