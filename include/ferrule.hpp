// Ferrule for C++17: header-only wrappers over ferrule.h, whose rules on threads and blocking hold here too.
//
// Objects free themselves and can be moved. Failures are thrown as ferrule::Error. What a callback throws is caught
// before it can reach the library. The manual is docs/cpp.md.
#ifndef FERRULE_HPP
#define FERRULE_HPP

#include "ferrule/client.hpp"
#include "ferrule/server.hpp"

#endif
