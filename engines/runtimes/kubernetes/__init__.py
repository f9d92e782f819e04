"""An engine in a pod.

pod       the runtime: one launch, from its checks to its removal
arrival   waiting for a pod to get its node, its images and its model
output    its log, and commands run beside the engine
tunnel    a port-forward to it
job       the Job that owns it, by which it ends even if we are killed
status    what its status means
manifest  what it is made of
download  the step that fills the model cache
cluster   the official client, in the user's context and namespace
"""
