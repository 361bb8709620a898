#include "daemon/serve/serve.h"

namespace prerenderd {

std::unique_ptr<Serve> make_serve(Node&, http::Admission&, Refresher&, Confirmer&) {
  throw std::runtime_error("not built yet");
}

}  // namespace prerenderd
