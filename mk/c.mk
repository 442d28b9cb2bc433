# The C and C++ package. `make c` leaves the libraries in build/c/lib and the programs in build/c/bin.
BUILDS += c
TESTS += test-c
DISTS += dist-c
.PHONY: c c-shared c-static c-header c-cargo test-c install c-install dist-c sizes

PREFIX ?= /usr/local
# What leaves the checkout is optimised, unless DIST_PROFILE or PROFILE was given.
C_SHIPPED_PROFILE := $(or $(DIST_PROFILE),$(if $(filter file,$(origin PROFILE)),release,$(PROFILE)))
C_VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
C_ARCHIVE := ferrule-$(C_VERSION)-$(shell uname -sm | tr 'A-Z ' 'a-z-')
C_HEADERS := include/ferrule.h include/ferrule.hpp $(wildcard include/ferrule/*.hpp)

ifeq ($(shell uname),Darwin)
C_SHARED := libferrule.dylib
C_SONAME := libferrule.0.dylib
C_SYSTEM_LIBS := -framework Security -framework CoreFoundation
C_ORIGIN := @loader_path
else
C_SHARED := libferrule.so
C_SONAME := libferrule.so.0
C_SYSTEM_LIBS := -lpthread -ldl -lm
C_ORIGIN := $$ORIGIN
endif

# C_FEATURES=none, or some of ffi/Cargo.toml's features with commas between, builds a smaller library in its own folder.
ifdef C_FEATURES
C_BUILD := build/c-$(C_FEATURES)
C_OUT := $(CURDIR)/$(C_BUILD)/target/$(notdir $(OUT))
c-cargo:
	cargo build -p ferrule-ffi --profile $(PROFILE) --target-dir $(C_BUILD)/target \
		--no-default-features --features '$(filter-out none,$(C_FEATURES))'
else
C_BUILD := build/c
C_OUT := $(OUT)
c-cargo: cargo
endif

# Contents are compared, not times, because a change of PROFILE can go back to an older file.
C_CARGO_SHARED := $(C_OUT)/$(subst ferrule,ferrule_ffi,$(C_SHARED))
c-shared: c-cargo
	@mkdir -p $(C_BUILD)/lib $(C_BUILD)/bin
	@cmp -s $(C_CARGO_SHARED) $(C_BUILD)/lib/$(C_SONAME) || { \
		cp $(C_CARGO_SHARED) $(C_BUILD)/lib/new.$$$$ && mv $(C_BUILD)/lib/new.$$$$ $(C_BUILD)/lib/$(C_SONAME); }
	@test -L $(C_BUILD)/lib/$(C_SHARED) || ln -s $(C_SONAME) $(C_BUILD)/lib/$(C_SHARED)

c-static: c-shared
	@test $(C_BUILD)/lib/libferrule.a -nt $(C_BUILD)/lib/$(C_SONAME) || \
		ffi/package/seal-archive $(C_OUT)/libferrule_ffi.a $(C_BUILD)/lib/libferrule.a

c-header: cargo
	$(OUT)/ferrule-header > build/ferrule.h && mv build/ferrule.h include/ferrule.h

C_WARNINGS := -Wall -Wextra -Werror -pedantic
C_LINK = -Iinclude -pthread -o $@ $< -Lbuild/c/lib -lferrule -Wl,-rpath,'$(C_ORIGIN)/../lib'
# Fixtures have many callbacks and table rows that leave a parameter or a column unused.
C_FIXTURE = $(CC) -std=c99 -D_XOPEN_SOURCE=700 -O2 -g $(C_WARNINGS) -Wno-unused-parameter -Wno-missing-field-initializers
C_EXAMPLES := $(patsubst examples/c/%,build/c/bin/%,$(basename $(wildcard examples/c/*.c examples/c/*.cpp)))
C_FIXTURES := $(foreach role,server client,build/c/bin/fixture-$(role) build/c/bin/conformance-$(role))
C_TESTS := $(patsubst tests/c/%,build/c/bin/test-%,$(basename $(wildcard tests/c/*.c tests/c/*.cpp)))
C_SUPPORT := include/ferrule.h $(wildcard tests/*/c/*.h tests/c/*.h)

build/c/bin/%: examples/c/%.c include/ferrule.h | c-shared
	$(CC) -std=c99 -O2 $(C_WARNINGS) $(C_LINK)
build/c/bin/%: examples/c/%.cpp $(C_HEADERS) | c-shared
	$(CXX) -std=c++17 -O1 $(C_WARNINGS) $(C_LINK)
build/c/bin/fixture-%: tests/fixtures/c/%.c $(C_SUPPORT) | c-shared
	$(C_FIXTURE) $(C_LINK)
build/c/bin/conformance-%: tests/conformance/c/%.c $(C_SUPPORT) | c-shared
	$(C_FIXTURE) $(C_LINK)
build/c/bin/test-%: tests/c/%.c $(C_SUPPORT) | c-shared
	$(C_FIXTURE) -O0 $(C_LINK)
build/c/bin/test-%: tests/c/%.cpp $(C_HEADERS) $(C_SUPPORT) | c-shared
	$(CXX) -std=c++17 -g $(C_WARNINGS) $(C_LINK)

c: c-static $(C_EXAMPLES) $(C_FIXTURES)

test-c: c $(C_TESTS) venv node-modules
	$(PY) -m pytest -q -n 2 --dist loadgroup tests/c $(PYTEST_ARGS)

install:
	$(MAKE) c-install PROFILE=$(C_SHIPPED_PROFILE)

C_ROOT = $(DESTDIR)$(PREFIX)
C_FILL = sed -e 's/@VERSION@/$(C_VERSION)/' -e 's/@SONAME@/$(C_SONAME)/' -e 's/@SYSTEM_LIBS@/$(C_SYSTEM_LIBS)/'
c-install: c-static
	install -d "$(C_ROOT)/include/ferrule" "$(C_ROOT)/lib/pkgconfig" "$(C_ROOT)/lib/cmake/ferrule" "$(C_ROOT)/share/doc/ferrule"
	install -m 644 include/ferrule.h include/ferrule.hpp "$(C_ROOT)/include"
	install -m 644 include/ferrule/*.hpp "$(C_ROOT)/include/ferrule"
	install -m 644 $(C_BUILD)/lib/libferrule.a "$(C_ROOT)/lib"
	install -m 755 $(C_BUILD)/lib/$(C_SONAME) "$(C_ROOT)/lib"
	ln -sf $(C_SONAME) "$(C_ROOT)/lib/$(C_SHARED)"
	$(C_FILL) ffi/package/ferrule.pc.in > "$(C_ROOT)/lib/pkgconfig/ferrule.pc"
	$(C_FILL) ffi/package/ferrule-config.cmake.in > "$(C_ROOT)/lib/cmake/ferrule/ferrule-config.cmake"
	$(C_FILL) ffi/package/ferrule-config-version.cmake.in > "$(C_ROOT)/lib/cmake/ferrule/ferrule-config-version.cmake"
	install -m 644 LICENSE-* docs/c.md docs/cpp.md docs/embedding.md "$(C_ROOT)/share/doc/ferrule"
ifndef C_FEATURES
	install -d "$(C_ROOT)/bin"
	install -m 755 $(OUT)/ferrule "$(C_ROOT)/bin"
endif

C_DIST ?= dist
dist-c:
	rm -rf build/c/$(C_ARCHIVE)
	$(MAKE) install PROFILE=$(C_SHIPPED_PROFILE) DESTDIR= PREFIX=build/c/$(C_ARCHIVE)
	mkdir -p "$(C_DIST)"
	tar -C build/c -czf "$(C_DIST)/$(C_ARCHIVE).tar.gz" $(C_ARCHIVE)

# The release profile strips them.
sizes:
	$(MAKE) cargo PROFILE=release
	$(MAKE) c-shared PROFILE=release C_FEATURES=none
	@echo "Bytes in the shared library, full and stdio-only:"
	@wc -c $(CARGO_TARGET_DIR)/release/$(notdir $(C_CARGO_SHARED)) build/c-none/lib/$(C_SONAME) | head -2
