#pragma once

#include <memory>

#include "daemon/probe/prober.h"
#include "daemon/refresher.h"
#include "http/admission.h"

namespace prerenderd {

// The crawler listener.
class Serve : public Role {
 public:
  virtual std::uint16_t port() const = 0;
};

std::unique_ptr<Serve> make_serve(Node& node, http::Admission& admission, Refresher& refresher,
                                  Prober& prober);

}  // namespace prerenderd
