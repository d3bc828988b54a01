"""From a request to a commit: the coder, the path policy and approval.

A request passes through these, in this order:

turn        reads today's base (`repository`) and takes a container (`pooling`)
coder       gives the model its prompt and runs its tools
checkpoints collects the files, and stores those that `paths` accepts
rounds      has them checked (`checking`), and sends refusals and failures back to the coder
versions    puts the result up for review, as it does an edit or a rebase
committing  on Approve, runs the `guards`, pushes, and reads the branch back

`reading_in` attaches the issues that a request names. `reviewing` checks somebody's pull request, with no coder.
"""
