"""The evidence ladder: what Aval's own checks saw on a tree, and what they did not.

`ladder.climb` takes a tree under test. Its `profile`, which is `generic` or `odoo`, reads the files and plans the
commands. `running` chooses the trees to try them on, and `trials` runs them in a container. Each gives an `outcome`,
`judging` compares that with the base's, and the verdicts make the `report`.
"""
