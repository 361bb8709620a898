// Asio's and Beast's compiled parts, built once.
#include <boost/asio/impl/src.hpp>
#include <boost/beast/src.hpp>
