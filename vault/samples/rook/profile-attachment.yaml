id: knowledge-vault-attachment
name: knowledge-vault-attachment
hooks:
  execute: scripts/ask-attachment.mjs
env:
  - variable: DARWIN_TOKEN
    purpose: the token of the person who asks
capabilities:
  multi_turn: true
  calls: true
  usage: true
hook_env: null
concurrency: null
