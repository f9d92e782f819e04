"""What an engine truly does, held against what its adapter says.

Each answer is yes, no or cannot tell. A no fails only where the engine contradicts its adapter or would spoil a race.
Any check also fails if the engine dies. Of several replicas, only the first is checked.

streams        fails if the output comes in one chunk, or all at once
counts_tokens  fails if the output's count is over a quarter off the tokenizer's or, with none, below that of chunks
cap            fails if it writes past the cap
ignore_eos     fails if it ends early, and its adapter says that it does not
greedy         fails if three replies at temperature 0 all differ
multi_byte     fails if characters that take several tokens all arrive broken
hang_up        asks whether it stops work on a closed connection, and never fails
setting        fails if it reports another value than the plan's, unless the plan's `args` or `env` are why
metrics        fails if deadheat started it, and a gauge or every metric that its adapter maps is missing
long_prompt    fails if deadheat started it, and it takes whole a prompt beyond its context
shutdown       asks whether it ends on SIGTERM with its children, and never fails
"""
