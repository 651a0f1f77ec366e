# Landing pads, because every hook is reached by an indirect jump.
ARCH_FLAGS := -fcf-protection=branch
