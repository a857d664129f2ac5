# A document's domain is its folder, and its id is its file's name. Those listed here say more.
handbook/remote-work:
  supersedes: remote-work-2024
handbook/restructuring:
  topic: Restructuring plan
  confidential: true
finance/salary-bands:
  topic: Salary bands
  confidential: true
