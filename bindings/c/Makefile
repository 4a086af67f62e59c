# make                       builds the libraries, with cargo and binutils
# make install PREFIX=DIR    also takes DESTDIR, LIBDIR and INCLUDEDIR
# make header                writes include/evc.h again, with cbindgen

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
CARGO ?= cargo
OBJCOPY ?= objcopy
CARGO_TARGET_DIR ?= ../../target
# `dev` gives a debug build.
PROFILE ?= bindings
HEADER ?= include/evc.h

version := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
soname := $(shell grep -o 'libevc\.so\.[0-9]*' build.rs)
built := $(CARGO_TARGET_DIR)/$(CARGO_BUILD_TARGET)/$(patsubst dev,debug,$(PROFILE))
functions := $(sort $(shell sed -n '/^\/\//!s/.*\(evc_[a-z_]*\)[()].*/\1/p' include/evc.h))
cmakedir := $(DESTDIR)$(LIBDIR)/cmake/evc

.PHONY: all install header

# cargo's archive exports Rust's whole runtime, which collides with that of any other Rust library. So it is linked into
# one object, without section groups that a linker would merge with another's, and only `evc_*` stays global.
all:
	$(CARGO) build --locked --lib -p evc-c --profile $(PROFILE) --target-dir "$(CARGO_TARGET_DIR)" $(CARGO_FLAGS)
	$(LD) -r --gc-sections --force-group-allocation $(functions:%=-u %) "$(built)/libevc_c.a" -o "$(built)/evc.o"
	$(OBJCOPY) --wildcard --keep-global-symbol='evc_*' --remove-section=.llvmbc --remove-section=.llvmcmd "$(built)/evc.o"
	$(AR) rcs "$(built)/libevc_static.a" "$(built)/evc.o"

install: all
	install -d "$(DESTDIR)$(INCLUDEDIR)" "$(DESTDIR)$(LIBDIR)/pkgconfig" "$(cmakedir)"
	install -m 644 include/evc.h "$(DESTDIR)$(INCLUDEDIR)"
	install -m 644 "$(built)/libevc_static.a" "$(DESTDIR)$(LIBDIR)/libevc.a"
	install -m 755 "$(built)/libevc_c.so" "$(DESTDIR)$(LIBDIR)/libevc.so.$(version)"
	ln -sf libevc.so.$(version) "$(DESTDIR)$(LIBDIR)/$(soname)"
	ln -sf $(soname) "$(DESTDIR)$(LIBDIR)/libevc.so"
	escaped() { realpath -ms "$$1" | sed 's/ /\\ /g'; }; \
	{ printf '%s=%s\n' prefix "$$(escaped "$(PREFIX)")" libdir "$$(escaped "$(LIBDIR)")" \
		includedir "$$(escaped "$(INCLUDEDIR)")" version $(version); cat evc.pc.in; } \
		>"$(DESTDIR)$(LIBDIR)/pkgconfig/evc.pc"
	{ printf 'set(_evc_include_from_lib "%s")\n' "$$(realpath -ms --relative-to="$(LIBDIR)" "$(INCLUDEDIR)")"; \
		sed 's/@soname@/$(soname)/' evc-config.cmake.in; } >"$(cmakedir)/evc-config.cmake"
	sed 's/@version@/$(version)/' evc-config-version.cmake.in >"$(cmakedir)/evc-config-version.cmake"

header:
	cbindgen --quiet --config cbindgen.toml --output "$(HEADER)" src/lib.rs
