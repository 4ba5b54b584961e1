FROM scratch
COPY catatonit /
ENTRYPOINT ["/catatonit", "-P"]
