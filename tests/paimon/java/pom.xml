<?xml version="1.0" encoding="UTF-8"?>
<!-- Only names the jars that the programs beside it run with: see scripts/paimon-jars. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>leasegate</groupId>
  <artifactId>paimon-tests</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <properties>
    <paimon.version>2.1.0</paimon.version>
    <hadoop.version>3.4.1</hadoop.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.apache.paimon</groupId>
      <artifactId>paimon-bundle</artifactId>
      <version>${paimon.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-client-api</artifactId>
      <version>${hadoop.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-client-runtime</artifactId>
      <version>${hadoop.version}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-nop</artifactId>
      <version>1.7.36</version>
    </dependency>
  </dependencies>

  <profiles>
    <profile>
      <id>client</id>
    </profile>
    <!-- Paimon's own REST test server, from the newest release whose test jar we could get. -->
    <profile>
      <id>server</id>
      <properties>
        <paimon.version>2.0.0</paimon.version>
      </properties>
      <dependencies>
        <dependency>
          <groupId>org.apache.paimon</groupId>
          <artifactId>paimon-core</artifactId>
          <version>${paimon.version}</version>
          <classifier>tests</classifier>
          <exclusions>
            <exclusion>
              <groupId>*</groupId>
              <artifactId>*</artifactId>
            </exclusion>
          </exclusions>
        </dependency>
        <dependency>
          <groupId>com.squareup.okhttp3</groupId>
          <artifactId>mockwebserver</artifactId>
          <version>4.12.0</version>
        </dependency>
      </dependencies>
    </profile>
  </profiles>
</project>
