# make                       builds the libraries, with cargo alone
# make install PREFIX=DIR    also takes DESTDIR, LIBDIR and INCLUDEDIR
# make header                writes include/evc.h again, with cbindgen

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
CARGO ?= cargo
CARGO_TARGET_DIR ?= ../../target
# `dev` gives a debug build.
PROFILE ?= bindings
HEADER ?= include/evc.h

version := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
soname := $(shell grep -o 'libevc\.so\.[0-9]*' build.rs)
built := $(CARGO_TARGET_DIR)/$(CARGO_BUILD_TARGET)/$(patsubst dev,debug,$(PROFILE))

.PHONY: all install header

all:
	$(CARGO) build --locked --lib -p evc-c --profile $(PROFILE) --target-dir "$(CARGO_TARGET_DIR)" $(CARGO_FLAGS)

install: all
	install -d "$(DESTDIR)$(INCLUDEDIR)" "$(DESTDIR)$(LIBDIR)/pkgconfig"
	install -m 644 include/evc.h "$(DESTDIR)$(INCLUDEDIR)"
	install -m 644 "$(built)/libevc_c.a" "$(DESTDIR)$(LIBDIR)/libevc.a"
	install -m 755 "$(built)/libevc_c.so" "$(DESTDIR)$(LIBDIR)/libevc.so.$(version)"
	ln -sf libevc.so.$(version) "$(DESTDIR)$(LIBDIR)/$(soname)"
	ln -sf $(soname) "$(DESTDIR)$(LIBDIR)/libevc.so"
	escaped() { realpath -ms "$$1" | sed 's/ /\\ /g'; }; \
	{ printf '%s=%s\n' prefix "$$(escaped "$(PREFIX)")" libdir "$$(escaped "$(LIBDIR)")" \
		includedir "$$(escaped "$(INCLUDEDIR)")" version $(version); cat evc.pc.in; } \
		>"$(DESTDIR)$(LIBDIR)/pkgconfig/evc.pc"

header:
	cbindgen --quiet --config cbindgen.toml --output "$(HEADER)" src/lib.rs
