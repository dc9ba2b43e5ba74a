version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
    - COMMENTS
breaking:
  use:
    - FILE
  # The protos now name the package that Java had by default. `make lint-proto` holds them to that.
  except:
    - FILE_SAME_JAVA_PACKAGE
