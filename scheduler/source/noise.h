#pragma once

namespace prerenderd {

// How one field of one URL shape has behaved.
struct NoiseEvidence {
  double probes = 0;
  double differed = 0;
  bool differs_on_repeat = false;
};

// Whether the field may be masked, once a render shows that the snapshot does not change with it.
bool suspect(const NoiseEvidence& evidence);

// Adds `probes` probes, in `differed` of which the field differed. Older ones fade.
NoiseEvidence observed(NoiseEvidence evidence, int probes, int differed);

}  // namespace prerenderd
