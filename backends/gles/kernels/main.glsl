// Comes after every kernel. A driver may drop a dispatch and say nothing, as V3D does if it can't
// finish compiling and several do after a reset. So the last work item of each leaves a receipt.

layout(binding = 0, offset = 4) uniform highp atomic_uint receipts;

void main() {
  run();
  if (gl_GlobalInvocationID + 1u == gl_NumWorkGroups * gl_WorkGroupSize)
    atomicCounterIncrement(receipts);
}
