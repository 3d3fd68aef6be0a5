tilewire_dialect(Triton tt)
